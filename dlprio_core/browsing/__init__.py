"""Finding any item of a split: filters, searches and orders, for the Items page and notebooks."""
