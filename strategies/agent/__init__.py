"""Any strategy inside a LangChain agent or chain."""
