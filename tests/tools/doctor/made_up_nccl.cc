// The texts by which the doctor knows an NCCL. Tests write a release over the zeros, in a copy.
extern "C" const char kMadeUpTexts[] = "NCCL version 0.00.00+cuda12\0NCCL_MIN_NCHANNELS\0NCCL_P2P_DISABLE";
