"""This package runs Amazon Personalize as a model. It pays once, and leaves nothing at AWS.

A study sets the options in `model`. For each context, `export` makes the data sets to upload, and
`questions` the users to ask about. `orders` works out which lists are not in the workspace yet, and
checks the user's consent. `life_cycle` then buys them: it trains, gets the lists, and deletes
everything. `delivery` turns the stored lists into a table that can be scored.

Underneath, `resources` creates and deletes things at AWS through the clients of `aws`, and first
records each in the `ledger`. `service_metrics` keeps what the service says of its own training, and
`policies` gives the permissions that all this needs.
"""
