"""The app: the only Streamlit code in the package."""
