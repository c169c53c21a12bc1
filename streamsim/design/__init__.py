"""Which columns a model uses, and how its terms encode them."""
