"""The Open Inference Protocol (V2, REST), which KServe, MLServer and Triton speak."""
