"""What happens between epochs: shuffling, the rate, stopping, and L-BFGS."""
