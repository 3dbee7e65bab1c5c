"""Person detection, pose estimation and tracking: from frames to both fencers' joints."""
