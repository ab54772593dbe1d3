"""The extended multiple-membership multilevel model."""
