"""Times Smelt beside its peers on the CPU. Run it with `tools/dev bench`."""
