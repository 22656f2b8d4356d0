"""`tbwriter board`: the installed TensorBoard, on a data provider that uses our reader.

    server -> provider -> catalog -> live_run -> curves, tracks -> values
                                  -> groups

One thread reads the logs. TensorBoard's request threads only look at what it has gathered.
"""
