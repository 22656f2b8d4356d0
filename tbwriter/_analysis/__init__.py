"""Many runs: find, group, aggregate, plot and export them."""
