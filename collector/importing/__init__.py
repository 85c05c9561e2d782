"""Files into a trial: importing, following and withdrawing them."""
