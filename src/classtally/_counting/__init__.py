"""From a batch to a tally. Nothing here changes a state, except the lane, which does so in one step."""
