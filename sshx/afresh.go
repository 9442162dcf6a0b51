package sshx

import "context"

// Afresh logs in to n anew, and to each jump host on the way, whatever connections
// are open and whatever has failed before. So it shows that a login works now.
// Its failure holds back no other call. The caller must call hangUp.
func (p *Pool) Afresh(ctx context.Context, n *Node) (c *Conn, hangUp func(), err error) {
	var via *Conn
	hangUpVia := func() {}
	if n.Jump != nil {
		via, hangUpVia, err = p.Afresh(ctx, n.Jump)
		if err != nil {
			return nil, nil, err
		}
	}
	c, err = p.dial(ctx, n, via)
	if err != nil {
		hangUpVia()
		return nil, nil, err
	}
	return c, func() {
		c.drop()
		hangUpVia()
	}, nil
}
