package sshx

import (
	"context"
	"strings"
)

// Extensions sorts the SFTP extensions that safe writes use by whether the
// server offers them.
func (f *Files) Extensions(ctx context.Context) (has, lacks []string, err error) {
	err = f.use(ctx, func(c *sftpClient) error {
		has, lacks = nil, nil
		for _, extension := range []string{extRename, extLink, extSync} {
			if name, _, _ := strings.Cut(extension, "@"); c.extensions[extension] {
				has = append(has, name)
			} else {
				lacks = append(lacks, name)
			}
		}
		return nil
	})
	return has, lacks, err
}
