"""Runs the three instruments of the asymmetry thesis as one experiment."""
