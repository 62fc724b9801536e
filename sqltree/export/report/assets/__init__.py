"""The report's style sheets and scripts."""
