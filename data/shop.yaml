# Which model earns most in a shop? The columns are those of the Online Retail data set (Daqing
# Chen, UCI Machine Learning Repository, CC BY 4.0). Put its workbook beside this file, or name
# your own order lines.
#
#   recsys evaluate data/shop.yaml
#   recsys evaluate data/shop.yaml --surface basket
title: Which model earns most?
source:
  events: Online Retail.xlsx
  columns: {user_id: CustomerID, item_id: StockCode, session_id: InvoiceNo}
  value: [Quantity, UnitPrice]
  exclude_items: [POST, DOT, M, C2, BANK CHARGES]   # postage, fees and manual lines
  stale_after_days: 0
metric: value
