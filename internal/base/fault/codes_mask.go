package fault

// The codes of masking.
var (
	MaskUnavailable = newCode("mask_unavailable")
	UnknownMask     = newCode("unknown_mask")
	UnmasksSecret   = newCode("unmasks_secret")
)
