"""Many visitors on one machine. The page is built on this, which itself needs no Gradio."""
