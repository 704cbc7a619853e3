"""Images as inputs: features, distortions, and finding the digit in anybody's picture."""
