"""What users do: the public Python interface."""
