"""What a fit returns: its summary, plots, predictions and stored form."""
