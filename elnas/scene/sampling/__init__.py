"""The windows around labelled pixels that models are fitted on."""
