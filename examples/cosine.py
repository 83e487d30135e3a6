"""Fits cos(x) with three hidden layers of 1,000 units, and draws the result to cosine.png."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.metrics import root_mean_squared_error

from fastmlp import MLPRegressor

x = np.linspace(-2 * np.pi, 2 * np.pi, 1000)
model = MLPRegressor(
    hidden_layer_sizes=(1000, 1000, 1000),
    learning_rate="cosine",
    batch_size=50,
    alpha=0,
    max_iter=150,
    n_iter_no_change=150,
    dtype="float32",
    random_state=0,
).fit(x[:, None], np.cos(x))

between = (x[1:] + x[:-1]) / 2  # points that training never saw
predicted = model.predict(between[:, None])
print(f"RMSE {root_mean_squared_error(np.cos(between), predicted):.4f}")

plt.plot(between, np.cos(between), color="lightgray", linewidth=6, label="cos(x)")
plt.plot(between, predicted, label="network")
plt.xlabel("x")
plt.legend(loc="lower center")
plt.savefig("cosine.png")
