"""The parts of their docstrings that the classifier and the regressor share."""

PARAMETERS = """\
    hidden_layer_sizes : int or sequence of int, default=(100,)
        The units in each hidden layer. An empty sequence gives a linear model.
    activation : str, default="relu"
        Of the hidden layers: "identity", "logistic", "tanh", "relu", "leaky_relu" (slope 0.01),
        "elu", "prelu" (a learned slope for each unit), "selu", "gelu" (exact) or "silu".
    solver : {"adam", "sgd", "lbfgs"}, default="adam"
        The first two step once for each mini-batch; "lbfgs" uses all rows at once.
    alpha : float, default=0.0001
        The loss gains ``alpha / 2 * sum(coefs**2)``, divided by the batch's total weight.
    batch_size : int or "auto", default="auto"
        Rows in a mini-batch; "auto" is 200, or all if there are fewer.
    learning_rate : {"constant", "invscaling", "adaptive", "cosine"}, default="constant"
        "cosine" anneals the rate to zero step by step over ``max_iter`` epochs, and runs all
        of them. For "sgd" only, "invscaling" divides it by ``(t_ + 1) ** power_t`` at each epoch,
        and "adaptive" divides it by 5 instead of stopping, until it is down to 1e-6.
    learning_rate_init : float, default=0.001
        The rate before any schedule.
    power_t : float, default=0.5
        The exponent of "invscaling".
    max_iter : int, default=200
        The most epochs, or L-BFGS iterations, in one call of ``fit``.
    shuffle : bool, default=True
        Whether each epoch visits the rows in a new order.
    random_state : int or RandomState, optional
        Seeds the initial weights, the validation split, the shuffles and dropout.
    tol : float, default=0.0001
        The least gain in loss or validation score that counts. For "lbfgs", the gradient size
        at which to stop.
    verbose : bool, default=False
        Whether to print a line for each iteration.
    warm_start : bool, default=False
        Whether ``fit`` carries on from the present weights, optimiser state and random stream.
    momentum : float, default=0.9
        For "sgd".
    nesterovs_momentum : bool, default=True
        Whether "sgd" uses Nesterov's form of momentum.
    early_stopping : bool, default=False
        Whether to judge epochs on validation rows and keep the best. Not used by "lbfgs".
    validation_fraction : float, default=0.1
        The share of rows that early stopping holds out, unless ``fit`` gets ``X_val``.
    beta_1, beta_2 : float, default=0.9, 0.999
        How slowly Adam's averages of the gradient and of its square forget.
    epsilon : float, default=1e-8
        Keeps Adam's divisor above zero.
    n_iter_no_change : int or inf, default=10
        Training stops after more than this many epochs in a row gain less than ``tol``, unless
        the schedule is "cosine".
    max_fun : int, default=15000
        The most evaluations of the loss by "lbfgs".
    n_threads : int, optional
        The most threads to use; by default, the cores this process may use. Results are the same
        for any number.
    dtype : {"float32", "float64"}, optional
        Of the weights and of all arithmetic. By default float32 for float32 input and otherwise
        float64. A fitted model keeps its dtype and converts later input.
    dropout : float, default=0.0
        The share of hidden units dropped in each training step.
    l1_alpha : float, default=0.0
        The loss gains ``l1_alpha * sum(abs(coefs))``, divided by the batch's total weight.
    weight_decay : float, default=0.0
        Each step multiplies the coefs by ``1 - rate * weight_decay``, as in AdamW.
    init : {"glorot", "he"} or callable, default="glorot"
        "glorot" is scikit-learn's uniform scheme. "he" is normal with variance ``2 / fan_in``.
        ``init(fan_in, fan_out, random_state)`` returns one layer's coefs. With the last two,
        intercepts start at zero.
    scoring : str or callable, optional
        What early stopping maximises: "loss" (negated), a scorer's name, or
        ``scoring(model, X, y)``, which also gets ``sample_weight`` if there are weights. By
        default accuracy, R² for "squared_error" and "poisson", and "loss" for the other losses.
    precision : {"bfloat16"}, optional
        Lets matrix products round their operands to bfloat16 where that is faster. Sums, weights
        and all else stay float32, which this implies. "lbfgs" trains in float32 regardless."""

ATTRIBUTES = """\
    coefs_ : list of ndarray of shape (fan_in, fan_out)
        Each layer's weights. Edits, in place or by assignment, count from the next call.
    intercepts_ : list of ndarray of shape (fan_out,)
        Each layer's biases.
    slopes_ : list of ndarray of shape (fan_out,)
        Each hidden layer's slopes; only with "prelu".
    loss_ : float
        The last iteration's training loss, penalties included.
    loss_curve_ : list of float
        That loss for each iteration, over all calls.
    best_loss_ : float or None
        The lowest training loss since ``fit`` began; None with early stopping or "lbfgs".
    validation_scores_, validation_loss_curve_ : list of float or None
        Each epoch's score and unpenalised loss on the validation rows, with early stopping.
    best_validation_score_ : float or None
        The score of the epoch that early stopping kept.
    best_iteration_ : int or None
        That epoch, counted from 1 in the last call.
    stop_reason_ : str or None
        "max_iter", "no_improvement", "callback", "diverged" or "interrupted"; for "lbfgs" also
        "converged", "max_fun" or "line_search". None after ``partial_fit``.
    n_iter_ : int
        The iterations of the last call.
    t_ : int
        The rows that "adam" and "sgd" have seen.
    n_layers_ : int
        Input, hidden and output layers together.
    n_outputs_ : int
        The units of the output layer.
    out_activation_ : str
        "softmax", "logistic", "identity" or "exp". For prediction it may be set to any of these,
        "relu" or "tanh".
    n_features_in_ : int
        The columns of X.
    feature_names_in_ : ndarray of str
        Their names, if X had any."""


def complete(cls: type) -> None:
    """Fill in the shared parts of an estimator's docstring."""
    indent = "    " if "\n    {parameters}" in (cls.__doc__ or "") else ""  # Python 3.13 dedents
    parameters, attributes = (
        part.lstrip().replace("\n    ", "\n" + indent) for part in (PARAMETERS, ATTRIBUTES)
    )
    text = (cls.__doc__ or "").replace("{parameters}", parameters)
    cls.__doc__ = text.replace("{attributes}", attributes)
