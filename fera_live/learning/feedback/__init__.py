"""The feedback loop: refits the priority model and the video reviewer to a club's stored decisions and labels."""
