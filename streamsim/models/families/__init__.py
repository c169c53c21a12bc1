"""A module for each distribution of the response, with its link."""
