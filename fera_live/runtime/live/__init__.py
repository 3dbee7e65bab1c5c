"""A live run: one worker process per stage or device, under a supervisor."""
