"""The files that the commands write, and the locks and checks around them."""
