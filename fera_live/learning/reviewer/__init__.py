"""The video reviewer (FoulMFNet): classifies a two-person incident from RGB frames, optical flow and skeletons.

`backbones`, `network`, `ensemble`, `training`, `training_set` and `scoring` require the `review` extra.
"""
