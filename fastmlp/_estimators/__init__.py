"""scikit-learn's contract: parameters, labels, fitted attributes, callbacks and rollback."""
