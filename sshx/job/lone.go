package job

// NewLoneOutput returns a small Output in memory that belongs to no job, and its
// Sink, which serves only to write and to set a filter. end says that nothing more
// will be written.
func NewLoneOutput() (output *Output, sink Sink, end func()) {
	output = newOutput(memoryFleetBytes/memoryOutputBytes, "") // as one of so many that each gets little
	return output, Sink{output: output}, output.end
}
