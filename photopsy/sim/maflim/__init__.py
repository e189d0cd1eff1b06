"""A skin phantom under a maFLIM dermoscope, as a cohort or in front of emulated devices."""
