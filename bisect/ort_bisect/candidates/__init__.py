"""Names candidates, lays them out in lines, and gets them ready to run."""
