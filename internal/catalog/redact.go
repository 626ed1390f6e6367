package catalog

import (
	"net/url"
	"os"
	"regexp"
	"strings"
)

// The ids of Tencent's keys start with AKID, also those that DLC hands out. What the text before the @ of a
// lakefs:// location grants is not published.
var (
	tencentKeyID = regexp.MustCompile(`AKID[\w-]+`)
	lakeFSPrefix = regexp.MustCompile(`lakefs://[^/@\s]+@`)
)

var keyVariables = []string{
	"TENCENTCLOUD_SECRET_ID", "TENCENTCLOUD_SECRET_KEY", "TENCENTCLOUD_TOKEN", "TENCENTCLOUD_SESSION_TOKEN",
	"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN",
}

// minSecretLength keeps a toy password, such as "test", from blanking ordinary words.
const minSecretLength = 8

// Redact blanks the configuration's secrets in a text. Our own errors hold none, but they quote those of servers.
func (c Config) Redact(text string) string {
	const blank = "***"
	for _, secret := range c.secrets() {
		secret = strings.TrimSpace(secret)
		if len(secret) >= minSecretLength {
			text = strings.NewReplacer(secret, blank, url.QueryEscape(secret), blank).Replace(text)
		}
	}
	text = tencentKeyID.ReplaceAllLiteralString(text, blank)
	return lakeFSPrefix.ReplaceAllLiteralString(text, "lakefs://"+blank+"@")
}

func (c Config) secrets() []string {
	all := []string{c.Auth.Bearer, c.Auth.ClientSecret, c.Properties[storageIdentity]}
	for _, k := range []Credentials{c.Credentials, c.Storage.Credentials} {
		all = append(all, k.ID, k.Secret, k.Token)
	}
	for _, name := range keyVariables {
		all = append(all, os.Getenv(name))
	}
	for key, value := range c.Properties {
		if strings.HasPrefix(key, "header.") {
			all = append(all, value)
		}
	}
	if address, err := url.Parse(c.URL); err == nil {
		password, _ := address.User.Password()
		all = append(all, password)
	}
	return all
}
