from recsys.sources.lists import read_judgements as read_judgements
