"""`recsys erase` removes a person from a workspace, its server's database and a scraped folder."""
