"""What an accumulator holds: settings, labelled axes and additive tables. Nothing here needs Numba."""
