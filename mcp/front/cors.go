package front

import (
	"net/http"
	"slices"
	"strconv"
	"strings"

	"xops/internal/base/lazy"
	"xops/internal/base/web"
)

// CORS lets pages of other origins call the service. Keys left out have defaults.
type CORS struct {
	Origin         []string `yaml:"origin" one:"true"` // origins, or "*"
	Methods        []string `yaml:"methods"`
	AllowedHeaders []string `yaml:"allowed_headers"`
	ExposedHeaders []string `yaml:"exposed_headers"`
	Credentials    bool     `yaml:"credentials"`
	MaxAge         *int     `yaml:"max_age" min:"0"` // seconds
}

// The defaults.
const (
	corsMethods = "GET, POST"
	corsAllowed = "Content-Type, Authorization, Mcp-Session-Id, Mcp-Protocol-Version, Mcp-Method, Mcp-Name, " +
		"X-Mcp-Client-Name, X-Mcp-Client-Version, X-Mcp-Client-Title, X-Mcp-Client-Website-Url, X-Mcp-Client-Description"
	corsExposed = "Content-Type, Authorization, Mcp-Session-Id"
	corsMaxAge  = 86400
)

// namePattern matches the name of a method or a header.
var namePattern = lazy.Compile(`^([A-Za-z0-9_-]+|\*)$`)

func (c *CORS) validate() error {
	if len(c.Origin) == 0 {
		return badOption("cors.origin", `it is required; list origins such as https://app.example.com, or "*"`)
	}
	if c.anyOrigin() && c.Credentials {
		return badOption("cors.credentials", `it cannot go with origin "*"; list the origins`)
	}
	for _, origin := range c.Origin {
		if _, ok := web.Origin(origin); !ok && origin != "*" {
			return badOption("cors.origin", `%q is not "*" or an origin, such as https://app.example.com`, origin)
		}
	}
	if err := validateNames("cors.methods", c.Methods); err != nil {
		return err
	}
	if err := validateNames("cors.allowed_headers", c.AllowedHeaders); err != nil {
		return err
	}
	return validateNames("cors.exposed_headers", c.ExposedHeaders)
}

func validateNames(key string, names []string) error {
	for _, name := range names {
		if !namePattern.MatchString(name) {
			return badOption(key, "%q is not a name; give one to an item", name)
		}
	}
	return nil
}

func (c *CORS) anyOrigin() bool { return c != nil && slices.Contains(c.Origin, "*") }

// covers reports whether pages of origin may call. A nil CORS covers none.
func (c *CORS) covers(origin string) bool {
	if c == nil {
		return false
	}
	return c.anyOrigin() || slices.ContainsFunc(c.Origin, func(listed string) bool {
		canonical, ok := web.Origin(listed)
		return ok && canonical == origin
	})
}

// setHeaders lets a page of origin, which c covers, read the reply.
func (c *CORS) setHeaders(header http.Header, origin string) {
	if c.anyOrigin() {
		origin = "*"
	}
	header.Set("Access-Control-Allow-Origin", origin)
	header.Set("Access-Control-Expose-Headers", listOr(c.ExposedHeaders, corsExposed))
	if c.Credentials {
		header.Set("Access-Control-Allow-Credentials", "true")
	}
}

func isPreflight(r *http.Request) bool {
	return r.Method == http.MethodOptions && r.Header.Get("Access-Control-Request-Method") != ""
}

func (c *CORS) setPreflightHeaders(header http.Header) {
	maxAge := corsMaxAge
	if c.MaxAge != nil {
		maxAge = *c.MaxAge
	}
	header.Set("Access-Control-Allow-Methods", listOr(c.Methods, corsMethods))
	header.Set("Access-Control-Allow-Headers", listOr(c.AllowedHeaders, corsAllowed))
	header.Set("Access-Control-Max-Age", strconv.Itoa(maxAge))
}

func listOr(given []string, fallback string) string {
	if given == nil {
		return fallback
	}
	return strings.Join(given, ", ")
}
