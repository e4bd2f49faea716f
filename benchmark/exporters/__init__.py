"""Write datasets in other projects' formats."""
