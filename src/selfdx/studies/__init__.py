"""The three companion studies. They use the experiment, and the experiment knows nothing of them."""
