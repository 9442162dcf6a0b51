package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"
)

// nginxFrame keeps all of nginx's files in its own directory.
const nginxFrame = `daemon off; master_process off; pid pid; error_log log; events {}
http {
access_log off; client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t;
%s
}`

// An Nginx is a real one, on loopback, with a certificate of its own.
type Nginx struct {
	Web    *http.Client // which trusts it
	CAFile string

	dir string
	cmd *exec.Cmd
}

// StartNginx serves a site that is written as docs/deploy/nginx.conf is, at the
// address front. It returns once nginx answers.
func StartNginx(program, dir, site, front string) (*Nginx, error) {
	n := &Nginx{CAFile: filepath.Join(dir, "mcp.example.com.fullchain.pem"), dir: dir}
	roots, err := selfSigned(n.CAFile, filepath.Join(dir, "mcp.example.com.key"))
	if err != nil {
		return nil, err
	}
	site = strings.NewReplacer("listen 443", "listen "+front, "/etc/nginx/certs", dir).Replace(site)
	if err := os.WriteFile(filepath.Join(dir, "nginx.conf"), fmt.Appendf(nil, nginxFrame, site), 0o600); err != nil {
		return nil, err
	}
	n.cmd = exec.Command(program, "-p", dir, "-e", "log", "-c", "nginx.conf")
	if err := n.cmd.Start(); err != nil {
		return nil, err
	}
	n.Web = &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}, Timeout: patience}
	for deadline := time.Now().Add(patience); ; time.Sleep(5 * time.Millisecond) {
		resp, err := n.Web.Get("https://" + front)
		if err == nil {
			return n, resp.Body.Close()
		}
		if time.Now().After(deadline) {
			return nil, fmt.Errorf("%w; nginx logged:\n%s", err, n.Stop())
		}
	}
}

// Stop returns what nginx has logged.
func (n *Nginx) Stop() string {
	n.cmd.Process.Kill()
	n.cmd.Wait()
	log, _ := os.ReadFile(filepath.Join(n.dir, "log"))
	return string(log)
}

// selfSigned writes a certificate for 127.0.0.1 and its key.
func selfSigned(certFile, keyFile string) (*x509.CertPool, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: "test"},
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore:   time.Now().Add(-time.Hour),
		NotAfter:    time.Now().Add(time.Hour),
	}
	der, errCert := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	private, errKey := x509.MarshalPKCS8PrivateKey(key)
	cert := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(cert)
	return roots, errors.Join(errCert, errKey, os.WriteFile(certFile, cert, 0o600),
		os.WriteFile(keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}), 0o600))
}

var portsTried atomic.Int64

// FreeAddress is for a server whose address must be known before it starts. Its
// port is below those that the system gives to other tests.
func FreeAddress() (string, error) {
	for range 1000 {
		port := 20000 + (int64(os.Getpid())*10+portsTried.Add(1))%10000
		if ln, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port)); err == nil {
			return ln.Addr().String(), ln.Close()
		}
	}
	return "", errors.New("no port is free")
}
