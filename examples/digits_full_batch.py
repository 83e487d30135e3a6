"""Digits with 16 logistic units and full-batch gradient descent; draws digits_predictions.png."""

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fastmlp import MLPClassifier

X, y = load_digits(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.4, random_state=0)
network = MLPClassifier(
    (16,),
    "logistic",
    solver="sgd",
    learning_rate_init=1,
    momentum=0,
    batch_size=len(X_train),
    max_iter=2000,
    random_state=0,
)
predicted = make_pipeline(StandardScaler(), network).fit(X_train, y_train).predict(X_test)
print(f"test accuracy {(predicted == y_test).mean():.2%}")

points = PCA(2).fit(X_train).transform(X_test)
_, ax = plt.subplots(layout="constrained")
dots = ax.scatter(*points.T, c=predicted, cmap="tab10", s=12)
ax.scatter(*points[predicted != y_test].T, facecolors="none", edgecolors="black", s=60)
ax.legend(*dots.legend_elements(), title="predicted", loc="center left", bbox_to_anchor=(1, 0.5))
ax.set(xlabel="first component", ylabel="second component", title="Errors are circled")
plt.savefig("digits_predictions.png")
