"""The life of a run: its plan, its fitting, the finished `Run`, and the operating points chosen from it."""
