"""Cross-validated search over the settings of any model of the zoo."""
