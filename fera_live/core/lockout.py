"""The lockout, after which a scoring box ignores the second hit, and the time limits that derive from it."""

LOCKOUT_S = 0.325  # the longest interval between two lamps that the rules allow
SAME_TOUCH_S = 0.35  # manual or labelled lamp times that are closer than this belong to one touch

# How long a touch stays open for a second lamp, by source. For a box or video: `LOCKOUT_S`, plus two frames of a slow
# serial link or one of a camera. For keys: the time to press two with one hand.
SECOND_LAMP_TIMEOUTS_S = {"box": 0.42, "picture": 0.36, "buzzer": 0.0, "key": 1.0}
MAX_LAMP_DELAY_S = 0.45  # a flickering or overlay lamp can miss the timeout; up to this delay it amends the touch
AMBIGUOUS_LAMP_DELAY_S = 1.0  # beyond MAX_LAMP_DELAY_S and up to this delay, a lamp in the video is `unknown`
