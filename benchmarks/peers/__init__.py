"""The peers, each on its best reasonable settings. None of them imports jaxstat."""
