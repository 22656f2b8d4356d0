"""Writing a run.

    SummaryWriter  ->  RunWriter  ->  Buffer  ->  Destination
    (the facade)       (one run)      (when)      (a file, or an object store)

A `Scheduler` serves a run and its sub-runs. Other packages use the `RunWriter`, which
`writer.run_of` gives them.
"""
