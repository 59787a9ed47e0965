"""Files to labelled arrays, site layout, data sets and the simulator."""
