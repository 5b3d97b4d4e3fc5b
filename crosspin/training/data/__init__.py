"""Pictures, rendered views and case lists to train and measure on."""
