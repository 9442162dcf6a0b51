package cli

import "xops/internal/config"

// configFlag adds --config, and returns what loads that file after parsing.
func (f *flags) configFlag() func() (*config.Config, error) {
	return f.configFlagWith(new(config.Flags))
}

func (f *flags) configFlagWith(over *config.Flags) func() (*config.Config, error) {
	path := f.String("config", "", "the configuration `FILE` (default: xops_config.yaml in $XOPS_CONFIG_DIR or ~/.xops)")
	return func() (*config.Config, error) {
		c, err := config.Load(*path, *over)
		if err != nil {
			return nil, UsageError{err}
		}
		return c, nil
	}
}
