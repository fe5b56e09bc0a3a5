"""The study of sampling importance resampling on a bimodal target."""
